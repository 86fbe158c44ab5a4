# Stands in for the filters of git-lfs in a template that lacks it. Argument: clean or smudge. A file
# whose object is not here stays a pointer.
# shellcheck shell=sh
set -e
store=$(git rev-parse --git-common-dir)/lfs/objects
mkdir -p "$store"
file=$store/incoming.$$
trap 'rm -f "$file"' EXIT
cat >"$file"
size=$(($(wc -c <"$file"))) oid=''
[ "$size" -gt 1024 ] || oid=$(sed -n 's/^oid sha256:\([0-9a-f]\{64\}\)$/\1/p' "$file")
place() { echo "$store/$(echo "$oid" | sed 's,\(..\)\(..\),\1/\2/&,')"; }

if [ "$1" = smudge ] && [ -n "$oid" ] && [ -f "$(place)" ]; then
    cat "$(place)"
elif [ "$1" = smudge ] || [ -n "$oid" ] || [ "$size" = 0 ]; then
    cat "$file"
else
    oid=$(sha256sum <"$file" | cut -c 1-64)
    mkdir -p "$(dirname "$(place)")"
    mv "$file" "$(place)"
    printf 'version https://git-lfs.github.com/spec/v1\noid sha256:%s\nsize %s\n' "$oid" "$size"
fi
