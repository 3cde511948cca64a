# shellcheck shell=bash
# This suite needs nothing more. It is apart because it runs for CHAOS_SECONDS: 30, unless set.
