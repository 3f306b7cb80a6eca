# dist.sh appends a package's own file to this one, and fills in the words between at signs.
arch: "@ARCH@"
version: "@RELEASE@"
version_schema: none
section: net
priority: optional
maintainer: probemesh maintainers <maintainers@probemesh.invalid>
homepage: https://github.com/probemesh/probemesh
license: Apache-2.0
rpm:
  buildhost: localhost
