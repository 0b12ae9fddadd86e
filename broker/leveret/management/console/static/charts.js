// The legend shows the values under the pointer.

import { format, on } from "./dom.js";

function show(svg, index) {
  const point = svg.querySelector("polyline").points[index];
  svg.toggleAttribute("data-hovered", Boolean(point));
  svg.querySelector(".cursor").setAttribute("d", point ? `M${point.x} 0V100` : "");
  for (const entry of svg.parentElement.querySelectorAll("[data-values]")) {
    entry.querySelector("strong").textContent = format(Number(entry.dataset.values.split(" ").at(index)));
  }
}

on("pointermove", ".chart svg", (svg, { clientX }) => {
  const { left, width } = svg.getBoundingClientRect();
  const distances = [...svg.querySelector("polyline").points].map(({ x }) => Math.abs(left + (x * width) / 100 - clientX));
  show(svg, distances.lastIndexOf(Math.min(...distances)));
});

on("pointerleave", ".chart svg", (svg, { target }) => target === svg && show(svg, -1));
