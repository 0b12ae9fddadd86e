#!/bin/sh
# Options on their own are the broker's: docker run leveret --log-level debug
case "$1" in
  "" | -*) exec rabbitmq-server "$@" ;;
  *) exec "$@" ;;
esac
