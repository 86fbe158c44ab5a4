# Two services: `counter` keeps a number in its memory alone, and `web` asks it over their network.
version: "3"
services:
  counter:
    image: ${IMAGE:-busybox}
    command: sh -c 'n=0; while :; do n=$$((n + 1)); echo $$n | nc -l -p 7000; done'
  web:
    image: ${IMAGE:-busybox}
    depends_on: [counter]
    ports: ["8000:8000"]
    volumes: ["./index.cgi:/www/cgi-bin/index.cgi:ro"]
    command: httpd -f -p 8000 -h /www
