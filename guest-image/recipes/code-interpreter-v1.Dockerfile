# A Jupyter kernel behind the protocol of E2B's code interpreter.
ARG BASE=base
FROM $BASE
# Debian's matplotlib would bring a compiler along. Cells may install more, as on any Python image.
ENV PIP_BREAK_SYSTEM_PACKAGES=1 PIP_ROOT_USER_ACTION=ignore
RUN pip install --no-cache-dir --only-binary :all: ipykernel==7.4.0 matplotlib==3.11.2 pandas==3.1.2
COPY <<'END' /opt/interpreter/interpreter.py
@include interpreter.py
END
COPY <<'END' /opt/interpreter/kernels.py
@include kernels.py
END
HEALTHCHECK CMD curl -sf http://127.0.0.1:49999/contexts
CMD ["python3", "/opt/interpreter/interpreter.py"]
