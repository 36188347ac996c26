#!/bin/sh
# need.sh WHAT=PACKAGE... makes sure that each program or file exists. As root on Debian it
# installs the packages of missing ones. Elsewhere it names them.
set -eu

absent= packages=
for pair; do
	what=${pair%=*}
	case $what in
	/*) [ -e "$what" ] ;;
	*) command -v "$what" >/dev/null ;;
	esac || absent="$absent $what" packages="$packages ${pair#*=}"
done
[ -n "$absent" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
	echo "Missing:$absent. On Debian, install:$packages" >&2
	exit 1
fi

# Debian starts the services that it installs, unless this program forbids it.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
	trap 'rm -f $policy' EXIT
	trap 'exit 1' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' >$policy
	chmod +x $policy
fi
had_nginx=$(command -v nginx || true)
apt-get update -q
DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120 install -qy --no-install-recommends $packages

# An nginx that was installed only for the tests must not start at the next boot.
if [ -z "$had_nginx" ] && [ -e /etc/init.d/nginx ]; then
	update-rc.d nginx disable
fi
