#!/usr/bin/env bash
# Usage: man-pages.sh COVEY FOLDER HEADER...
# Writes the man pages from the tool's help, its table of settings and the headers themselves.
set -euo pipefail
covey=$1 folder=$2
shift 2
version=$("$covey" --version)
rm -rf "$folder"
mkdir -p "$folder"/man{1,3,7}

# Text as roff reads it literally.
escape() {
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e "s/'/\\\\(aq/g" -e 's/`/\\(ga/g' -e 's/^\./\\\&./'
}

# begin NAME SECTION SUMMARY
begin() {
    printf '.TH "%s" %s "" "%s" Covey\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n' "$1" "$2" "$version" "$1" \
        "$(escape <<<"$3")"
}

# see_also PAGE...
see_also() {
    local pages
    pages=$(printf '%s, ' "$@")
    printf '.SH SEE ALSO\n%s\n' "$(escape <<<"${pages%, }")"
}

# Indented lines of a help text keep their layout, and each flag becomes an entry.
help_as_roff() {
    escape | awk '
        function layout(wanted) { if (wanted != kept) print wanted ? ".nf" : ".fi"; kept = wanted }
        sub(/^Usage: /, "") { print ".SH SYNOPSIS\n" $0 "\n.SH DESCRIPTION"; getline; next }
        /^Flags:$/ { layout(0); print ".SH OPTIONS"; flags = 1; next }
        flags { sub(/^ +/, ""); sub(/  +/, "\n"); print ".TP\n.B " $0; next }
        /^$/ { layout(0); gap = 1; next }
        { if (gap) print ".PP"; gap = 0; layout(/^ /); print }'
}

pages=()
while read -r command summary; do
    [[ $command != help ]] || continue
    pages+=("covey-$command(1)")
    {
        begin "covey-$command" 1 "$summary"
        "$covey" "$command" --help | help_as_roff
        see_also 'covey(1)' 'covey(7)'
    } >"$folder/man1/covey-$command.1"
done < <("$covey" --help | sed -n '/^Commands:$/,/^$/s/^  //p')

for header; do
    name=$(basename "$header" .h)
    pages+=("$name(3)")
    {
        begin "$name" 3 "the C interface in $name.h"
        printf '.SH DESCRIPTION\n.nf\n%s\n.fi\n' "$(escape <"$header")"
        see_also 'covey(1)' 'covey(7)'
    } >"$folder/man3/$name.3"
done

{
    begin covey 7 'the settings of a job'
    printf '.SH DESCRIPTION\nEach is a variable of the environment, and a name for covey_options_set.\n'
    "$covey" settings --markdown | tr -d '`' | escape | awk -F ' *[|] *' 'NR > 2 {
        print ".TP\n.B " $3 "\n" $6 "\n.br\nName: " $2 ". Kind: " $4 ". Default: " $5 "." }'
    see_also 'covey(1)' 'covey(3)'
} >"$folder/man7/covey.7"

{
    begin covey 1 'start, measure and inspect jobs'
    "$covey" --help | help_as_roff
    see_also "${pages[@]}" 'covey(7)'
} >"$folder/man1/covey.1"
