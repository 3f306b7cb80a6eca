#!/bin/sh
# version.sh DESCRIPTION SECONDS
#
# Turns what `git describe` says into a semantic version, whose packages sort as history does.
# SECONDS is the time of the commit, which orders the builds that no tag precedes.
set -eu

case ${1#v} in
[0-9]*.*) version=${1#v} ;;
*) version=0.0.0+$(date -u -d "@$2" +%Y%m%d%H%M%S)${1:+.$1} ;;
esac

# Commits after a tag and local changes go behind a plus sign, and so sort after it.
printf '%s\n' "$version" | sed -E '
	s/-([0-9]+)-(g[0-9a-f]+)(-dirty)?$/+\1.\2\3/
	s/^([^+]*)-dirty$/\1+dirty/
	s/-dirty$/.dirty/
	s/[^A-Za-z0-9.+-]/./g'
