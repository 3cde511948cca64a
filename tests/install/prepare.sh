# shellcheck shell=bash
# Sourced by ./dev test install: the tools that make and judge a package.

PACKAGES+='
groff       |groff-base       |groff-base            |groff        |the man pages are not rendered
zsh         |zsh              |zsh                   |             |its completion is not tried
'
provide groff zsh
if [[ $(uname) == Linux ]]; then provide abidiff; fi
if has dpkg; then provide dpkg-shlibdeps file; fi
