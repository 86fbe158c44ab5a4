#!/bin/sh
printf 'Content-Type: text/plain\r\n\r\n'
nc counter 7000 </dev/null
