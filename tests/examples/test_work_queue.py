from tests.support.process import wait_until

OUTLASTS_THE_TEST = "3600"


def start_worker(programs):
    worker = programs.example("work_queue/worker.py")
    worker.wait_for("waiting for jobs")
    return worker


def test_jobs_go_to_the_free_worker_while_the_other_is_busy(programs):
    workers = [start_worker(programs), start_worker(programs)]

    programs.example("work_queue/submit.py", OUTLASTS_THE_TEST, "0", "0", "0", "0").finish()

    wait_until(lambda: any(worker.lines("started job 1") for worker in workers), "job 1 to start")
    busy, free = workers if workers[0].lines("started job 1") else reversed(workers)
    assert free.wait_for("finished", 4) == [f"finished job {number}" for number in (2, 3, 4, 5)]
    assert busy.lines("started") == ["started job 1"]


def test_only_the_unfinished_job_of_a_killed_worker_is_done_again(programs):
    programs.example("work_queue/submit.py", "0", OUTLASTS_THE_TEST).finish()
    doomed = start_worker(programs)
    doomed.wait_for("started job 2")
    survivor = start_worker(programs)

    doomed.kill()

    assert survivor.wait_for("started") == ["restarted job 2"]
