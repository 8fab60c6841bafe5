FROM ubuntu:24.04

# Tests need git, patch and a Python with pytest. This line assumes apt where any of them is missing.
RUN command -v git && command -v patch && python3 -c "import ensurepip" || (apt-get update \
    && DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends \
       ca-certificates git patch python3 python3-venv \
    && rm -rf /var/lib/apt/lists/*)
COPY requirements.txt /tmp/requirements.txt
RUN python3 -m venv --system-site-packages /opt/venv \
    && /opt/venv/bin/pip install -q --no-cache-dir -r /tmp/requirements.txt && rm /tmp/requirements.txt
ENV PATH=/opt/venv/bin:$PATH

# Your repository's toolchain goes here. Install it outside /app, which every task starts afresh.

WORKDIR /app
COPY . /app
RUN git reset -q --hard && git clean -qfd
