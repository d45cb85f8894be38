# Wraps the bundle that `make dist` has made on Debian 12; see docs/deployment.md.
FROM debian:12-slim

ADD build/dist/treadle-*.tar.gz /opt/
RUN mv /opt/treadle-* /opt/treadle && useradd --create-home treadle

# NVIDIA's container runtime adds the driver and NVML when it sees the first.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    PATH=/opt/treadle/bin:$PATH
USER treadle
WORKDIR /home/treadle
CMD ["treadle", "up", "--foreground"]
