# One image with the three static programs. The context is the folder that has them:
#   make build && docker build -f deploy/Dockerfile -t registry.example.com/probemesh:VERSION bin
FROM scratch
COPY probemesh-agent probemesh-server probemeshctl /usr/bin/
ENV PATH=/usr/bin
# The agent has its capabilities only as user 0, which its DaemonSet asks for.
USER 65532:65532
CMD ["probemesh-agent"]
