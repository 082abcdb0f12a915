# For a CPU: --build-arg VLLM_IMAGE=vllm/vllm-openai-cpu:v0.32.0
ARG VLLM_IMAGE=vllm/vllm-openai:v0.32.0
FROM ${VLLM_IMAGE}

RUN --mount=type=bind,target=/src sh /src/deploy/install.sh

# Not the base's own user, whose group can write to /etc/passwd.
# A new volume takes its owner from the folder that it is mounted on.
# The CPU image has a folder under /root on its PATH, which would turn "not found" into "denied".
RUN useradd --uid 10001 --user-group --create-home --no-log-init truthserve \
    && chmod o+x /root \
    && install -d -o truthserve -g truthserve \
        /data /data/models /data/artifacts /data/beliefs /home/truthserve/.cache
USER 10001
WORKDIR /data

ENV HOME=/home/truthserve \
    HF_HOME=/data/models \
    PYTHONUNBUFFERED=1 \
    TRUTHSERVE_HOME=/data \
    TRUTHSERVE_DB=/data/beliefs/beliefs.db \
    TRUTHSERVE_HOST=0.0.0.0
EXPOSE 8000

# The start period covers the first download and training. It ends at the first success.
HEALTHCHECK --start-period=6h --interval=15s --timeout=10s --retries=4 \
    CMD ["curl", "--fail", "--silent", "--noproxy", "*", "http://127.0.0.1:8000/health"]

ENTRYPOINT ["truthserve"]
CMD ["start"]
