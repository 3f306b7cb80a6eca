#!/usr/bin/env bash
# Makes the archives and packages from the programs that `make dist` built. The Makefile says what
# its variables mean.
set -euo pipefail
umask 022

here=deploy/package
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
out=$work/out
mkdir "$out"

export SOURCE_DATE_EPOCH=${SOURCE_DATE_EPOCH:-$(git log -1 --format=%ct 2>/dev/null || date +%s)}
release=$("$here/version.sh" "$VERSION" "$SOURCE_DATE_EPOCH")

nfpm=$("$GO" tool -n -modfile=proto/tools/dist.mod nfpm)
cyclonedx=$("$GO" tool -n -modfile=proto/tools/dist.mod cyclonedx-gomod)

# sbom BINARY FOLDER lists the modules that are linked into a binary, once for all its copies.
sbom() {
  local made
  made=$work/sbom-$(sha256sum <"$1" | cut -c-64)
  [[ -e $made ]] || "$cyclonedx" bin -json -std -noserial -notimestamp -version "${VERSION:-devel}" -output "$made" "$1"
  cp "$made" "$2/${1##*/}.cdx.json"
}

# stage FOLDER PREFIX PROGRAM lays a program out under FOLDER, as it is to stand under PREFIX.
stage() {
  local program=$3 docs=$1$2/share/doc/$3 agent
  DESTDIR=$1 PREFIX=$2 PROGRAM_DIR=$BUILD_DIR/$os/$arch "$here/files.sh" install "$program"
  sbom "$1$2/bin/$program" "$docs"
  if [[ $program == probemeshctl ]]; then
    for agent in "$1$2"/lib/probemesh/*; do sbom "$agent" "$docs"; done
  fi
}

archive() {
  local name=$1 program
  for program in "${@:2}"; do stage "$work/$name" /usr/local "$program"; done
  tar --create --directory "$work/$name/usr" --transform "s|^local|$name|" \
    --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" local |
    gzip -n >"$out/$name.tar.gz"
}

package() {
  local format=$1 program=$2 folder=$work/$1-$arch-$2 script
  stage "$folder/root" /usr "$program"
  if [[ $format == deb ]]; then # Debian's zsh looks elsewhere.
    mv "$folder"/root/usr/share/zsh/{site-functions,vendor-completions}
  fi
  for script in postinstall preremove; do
    sed "s/@UNIT@/$program.service/" "$here/$script.sh" >"$folder/$script.sh"
  done
  cat "$here/nfpm/common.yaml" "$here/nfpm/$program.yaml" |
    sed "s|@FOLDER@|$folder|; s|@ARCH@|$arch|; s|@RELEASE@|$release|" >"$folder/nfpm.yaml"
  "$nfpm" package --config "$folder/nfpm.yaml" --packager "$format" --target "$out" >/dev/null
}

for platform in $PLATFORMS; do
  os=${platform%/*} arch=${platform#*/} programs=(probemeshctl)
  [[ $os != linux ]] || programs+=(probemesh-agent probemesh-server)
  for format in $FORMATS; do
    case $os/$format in
      */tar) archive "probemesh_${release}_${os}_$arch" "${programs[@]}" ;;
      linux/deb | linux/rpm) for program in "${programs[@]}"; do package "$format" "$program"; done ;;
      */deb | */rpm) ;;
      *) echo "FORMATS has $format; want tar, deb or rpm." >&2 && exit 2 ;;
    esac
  done
done

(cd "$out" && sha256sum -- * >../SHA256SUMS && mv ../SHA256SUMS .)
rm -rf dist
mv "$out" dist
ls dist
