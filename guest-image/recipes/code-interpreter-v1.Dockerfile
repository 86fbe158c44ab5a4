# A Jupyter kernel behind the protocol of E2B's code interpreter.
ARG BASE=base
FROM $BASE
RUN apt-get update && \
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
        python3-ipykernel python3-matplotlib python3-pandas && \
    rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY <<'END' /opt/interpreter/interpreter.py
@include interpreter.py
END
COPY <<'END' /opt/interpreter/kernels.py
@include kernels.py
END
HEALTHCHECK CMD curl -sf http://127.0.0.1:49999/contexts
CMD ["python3", "/opt/interpreter/interpreter.py"]
