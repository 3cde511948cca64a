# shellcheck shell=bash
# Sourced by ./dev test network. These tests mostly wait for timers, and so run only when named.
provide iproute2 nftables
