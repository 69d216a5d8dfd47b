# One image for every service. From the repository's root:
#   docker build -f services/deploy/Dockerfile -t asched .
FROM python:3.13-slim AS build
RUN python -m venv /opt/asched
WORKDIR /src
COPY . .
RUN /opt/asched/bin/pip install --no-cache-dir --disable-pip-version-check -c constraints.txt .

FROM python:3.13-slim
COPY --from=build /opt/asched /opt/asched
ENV PATH=/opt/asched/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    ASCHED_METRICS_HOST=0.0.0.0 \
    ASCHED_METRICS_PORT=9100
# A number, so that Kubernetes can verify runAsNonRoot.
USER 10001:10001
EXPOSE 9100
ENTRYPOINT ["asched"]
CMD ["--help"]
