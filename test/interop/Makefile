# Installs the clients under this directory. It requires Java 25, Maven 3.10, Node.js 26 with npm,
# the Python version in .python-version, and apt.

JAVA_SOURCES := $(wildcard java/pom.xml java/*/pom.xml java/*.java java/*/*.java java/*/*/*.java)
PYTHON := python$(shell cat .python-version)

.PHONY: install
install: build/java-compiled node/node_modules/.package-lock.json build/venv/installed build/exporter

# Maven does not detect changes to the shared base classes, so this is always a full build.
build/java-compiled: $(JAVA_SOURCES)
	rm -rf java/*/target
	MAVEN_OPTS="$$MAVEN_OPTS -XX:TieredStopAtLevel=1 -XX:+UseSerialGC" mvn -B -q -f java \
		enforcer:enforce compiler:compile dependency:build-classpath
	mkdir -p build && touch $@

node/node_modules/.package-lock.json: node/package-lock.json
	cd node && npm ci --ignore-scripts --no-audit --no-fund

build/venv/installed: python/requirements.txt .python-version
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/pip install --quiet --disable-pip-version-check --no-compile --no-deps -r $<
	touch $@

# The package is unpacked rather than installed, which would start it as a service.
build/exporter:
	mkdir -p build
	cd build && { apt-get download prometheus-redis-exporter || { apt-get update && apt-get download prometheus-redis-exporter; }; }
	dpkg-deb --extract build/prometheus-redis-exporter_*.deb $@
