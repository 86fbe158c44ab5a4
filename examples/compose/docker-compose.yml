# Two services: `counter` keeps a number in its memory alone, and `web` asks it over their network.
version: "3"
services:
  counter:
    image: ${IMAGE:-busybox}
    command: sh -c 'n=0; while :; do n=$$((n + 1)); echo $$n | nc -l -p 7000; done'
  web:
    image: ${IMAGE:-busybox}
    ports: ["8000:8000"]
    command: >
      sh -c 'mkdir -p /www/cgi-bin &&
             printf "#!/bin/sh\necho; nc counter 7000 </dev/null\n" >/www/cgi-bin/index.cgi &&
             chmod +x /www/cgi-bin/index.cgi && httpd -f -p 8000 -h /www'
