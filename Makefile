# docs/testing.md describes the tests, and docs/performance.md the benchmark.
# ARGS goes to the test or benchmark that a target runs: make bench ARGS='-rows commands/get/'

FUZZTIME ?= 10s
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64
# With the default build on each system, these cover every file.
OPTIONAL_TAGS := arenacheck,browser,databases,differential,multilevel,purego,soak,install

# For test/need.sh: a program or file, and the Debian package that has it.
CHROMIUM := chromium=chromium chromedriver=chromium-driver
# These packages contain the programs, and install no service.
MARIADB := mariadbd=mariadb-server-core mariadb-install-db=mariadb-server-core my_print_defaults=mariadb-client-core
NGINX := nginx=nginx /usr/lib/nginx/modules/ngx_http_lua_module.so=libnginx-mod-http-lua \
	/usr/share/lua/5.1/nginx/redis.lua=lua-nginx-redis

# A profile-guided build recompiles every package and takes minutes. Of the targets in .ci/run,
# only interop uses one.
typecheck race lint cross test-install kit-peer browser sync-mariadb multilevel: export GOFLAGS += -pgo=off

.PHONY: pgo build test race typecheck lint cross record differential browser fuzz simulate simulate-cluster failover moves bench interop bench-clients kit-peer kit-bench
.PHONY: release test-install soak soak-race

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/redstart

VERSION ?= $(shell git describe --tags --always --dirty)
DIST ?= dist
release:
	go run ./deploy/release -version '$(VERSION)' -out '$(DIST)' $(PLATFORMS)

# It is quick after cross, which compiles the same packages.
test-install:
	go test -tags install -count=1 ./test/install $(ARGS)

test:
	go test ./... $(ARGS)

# Records the profile that go build uses for profile-guided optimisation.
pgo:
	mkdir -p bin
	go test -trimpath -o bin/ -run '^$$' -bench "Pipeline$$" -benchtime 0.7s -cpuprofile bin/commands.pprof ./internal/network/conn
	go test -trimpath -o bin/ -run '^$$' -bench OnSmallValues -benchtime 0.15s -cpuprofile bin/small.pprof ./internal/network/conn
	go test -trimpath -o bin/ -run '^$$' -bench . -benchtime 0.5s -cpuprofile bin/scripts.pprof ./internal/module/script
	go tool pprof -proto -symbolize=none -output cmd/redstart/default.pgo bin/conn.test bin/commands.pprof bin/small.pprof bin/scripts.pprof

# Under the race detector the arena is its checking build.
race:
	go test -race -timeout 20m ./... $(ARGS)

# Compiles the source without its tests, which lint covers. bench/kit has only tests.
typecheck:
	go build ./...
	go build -C test/interop -o /dev/null .

# Every Go file of every module, tests included. The linters include go vet's analyzers.
lint: bin/golangci-lint
	GOOS=linux GOARCH=amd64 $< run
	GOOS=linux GOARCH=amd64 $< run --build-tags $(OPTIONAL_TAGS)
	@# With -trimpath these compile what cross will need.
	GOFLAGS='$(GOFLAGS) -trimpath' GOOS=darwin GOARCH=arm64 $< run
	GOFLAGS='$(GOFLAGS) -trimpath' GOOS=windows GOARCH=amd64 $< run
	cd test/interop && ../../$< run
	cd bench/kit && ../../$< run

bin/golangci-lint: tools/go.mod tools/go.sum
	go build -C tools -o ../$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

# The product alone: lint covers the rest, and the shop's SQLite is slow to compile.
cross:
	@set -e; for platform in $(PLATFORMS); do \
		echo "go build for $$platform"; \
		CGO_ENABLED=0 GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -trimpath . ./cmd/... ./kit/... ./redstarttest; \
	done

# Only the packages that have transcripts define -record.
record:
	go test $$(grep -rl --include='*_test.go' '^func Test.*Transcripts' . | xargs -n1 dirname | sort -u) \
		-count=1 -run Transcripts -record $(ARGS)

# Every package that has tests under the tag, then the random commands.
differential:
	go test -tags differential -count=1 \
		$$(grep -rl --include='*_test.go' '^//go:build.*differential' . | xargs -n1 dirname | sort -u)
	go test -tags differential -count=1 -timeout 0 ./test/differential -replicas $(ARGS)

# The console in headless Chromium. As root on Debian, this installs it if it is missing.
browser:
	@test/need.sh $(CHROMIUM)
	go test -tags browser -count=1 -run Browser ./internal/console $(ARGS)

# The example shop behind nginx, on MariaDB and the sync.
.PHONY: multilevel multilevel-bench
multilevel multilevel-bench sync-mariadb sync-mysql sync-bench: export PATH := $(PATH):/usr/sbin
multilevel:
	@test/need.sh $(MARIADB) $(NGINX) $(CHROMIUM)
	go test -tags multilevel -count=1 ./test/multilevel $(ARGS)

multilevel-bench:
	@test/need.sh $(MARIADB) $(NGINX)
	@go test -tags multilevel ./test/multilevel -run '^$$' -bench . -benchtime 1x $(ARGS)

simulate:
	go test -count=1 -timeout 0 ./internal/replication/raft -run Simulated -seeds 1000 $(ARGS)

simulate-cluster:
	go test -count=1 -timeout 0 -v ./internal/cluster/metadata -run ControlTraffic -shards 200 $(ARGS)

moves:
	go test -count=1 -timeout 0 -v ./test/cluster -run LinearizableUnderFaults -moves 150 $(ARGS)

failover:
	go test -count=1 -timeout 0 -v -parallel 1 ./test/failover -run 'Failovers|Steady|TransferUnderLoad' -failovers 200 -steady 10m $(ARGS)

soak:
	go test -tags soak -count=1 -timeout 0 -v ./test/soak $(ARGS)

# GOFLAGS passes -race to the servers' build, which also enables the checking arena.
soak-race:
	GOFLAGS='$(GOFLAGS) -race -pgo=off' $(MAKE) soak ARGS='-duration 5m -rate 100 -level=false $(ARGS)'

# go test fuzzes one target at a time.
fuzz:
	@set -e; for found in $$(grep -rHo --include='*_test.go' '^func Fuzz[A-Za-z0-9_]*' . | sed 's/:func /:/'); do \
		echo "$$found"; \
		go test "$$(dirname "$${found%:*}")" -run '^$$' -fuzz "^$${found#*:}\$$" -fuzztime $(FUZZTIME) $(ARGS); \
	done

bench:
	@go run ./bench $(ARGS)

# What cluster mode adds to a command and to memory, without the kernel.
.PHONY: bench-slots
bench-slots:
	go test ./internal/network/conn ./internal/keyspace -p 1 -run '^$$' -bench 'ClusterMode|DropSlots' -benchtime 1x

# SERVER=redis runs the same checks against Redis.
SERVER ?= redstart
interop: build
	@$(MAKE) -s -j2 -C test/interop
	@go run -C test/interop . -server $(SERVER) $(ARGS)

bench-clients:
	@$(MAKE) -s interop ARGS='-bench $(ARGS)'

# The kit's tests on a reference server: PEER=redis or PEER=valkey. Then the kit on a
# Redis cluster and behind Sentinel.
PEER ?= redis
kit-peer:
	go run ./test/kitrefserver $(PEER) go test -count=1 ./kit/... $(ARGS)
	go test -tags differential -count=1 ./test/kitrefserver

kit-bench:
	@go test -C bench/kit -run '^$$' -bench . -benchtime 1x $(ARGS)
	@go test -p 1 ./kit/cache ./kit/id -run '^$$' -bench . -benchtime 2s $(ARGS)
	@go test ./kit/sale -run '^$$' -bench Claim -benchtime 5s $(ARGS)

# redstart sync against real databases. As root on Debian, MariaDB is installed if it is missing.
.PHONY: sync-mariadb sync-mysql sync-bench
SYNC_TEST := go test -tags databases -count=1 ./internal/tool/binlog
sync-mariadb:
	@test/need.sh $(MARIADB)
	$(SYNC_TEST) $(ARGS)

sync-mysql:
	$(SYNC_TEST) -database mysql $(ARGS)
	$(SYNC_TEST) -database mysql-nogtid -run Following $(ARGS)

sync-bench:
	@test/need.sh $(MARIADB)
	@$(SYNC_TEST) -run '^$$' -bench CatchUp -benchtime 1x -wait-timeout 10m $(ARGS)
