# docs/operating.md says how to run the image.
FROM --platform=$BUILDPLATFORM golang:1.27 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN CGO_ENABLED=0 GOOS=$TARGETOS GOARCH=$TARGETARCH go build -trimpath -o /out/redstart ./cmd/redstart \
 && mkdir /out/data

FROM scratch
COPY --from=build /out/redstart /usr/local/bin/redstart
COPY --from=build --chown=65532:65532 /out/data /data
COPY deploy/container.conf /etc/redstart/redstart.conf
# For "redstart cli": where exec finds it, and no history, since there is no home.
ENV PATH=/usr/local/bin REDSTART_HISTORY=""
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 6379
# Arguments of "docker run" are settings that override the file.
ENTRYPOINT ["redstart", "/etc/redstart/redstart.conf"]
