# list|unpack PLACE NAME...: takes Debian's packages from the sandbox's own sources, with no root.
# It writes each `name=version` to ~/versions, and unpacks into ~/root what is to lie at PLACE. Pins are in ~/pins.
set -o pipefail
mode=$1 place=$2 root=$HOME/root
shift 2
command -v apt-get >/dev/null && [ -e /var/lib/dpkg/status ] || {
  echo "They need Debian, Ubuntu or their kin. Elsewhere, use Docker or an image."
  exit 1
}

mkdir -p ~/apt/lists/partial ~/apt/archives/partial
options=(-q -o Dir::State::Lists=$HOME/apt/lists -o Dir::Cache=$HOME/apt -o Debug::NoLocking=1)
options+=(-o Dir::Cache::pkgcache=pkgcache.bin -o Dir::Etc::Preferences=$HOME/pins -o Acquire::Languages=none)
install() { apt-get "${options[@]}" install -y --no-install-recommends --allow-downgrades "$@"; }

# A third party's source may be down, as long as the system's own is not.
apt-get "${options[@]}" update >~/updated 2>&1 || true
grep -qE '^(Origin: (Debian|Ubuntu))' ~/apt/lists/*Release || { cat ~/updated; exit 1; }

# apt takes a name that it does not know for a pattern.
mapfile -t known < <(apt-cache "${options[@]}" --all-names pkgnames | grep -xFf <(printf '%s\n' "$@"))
if ! install --simulate "${known[@]}" >~/plan 2>&1; then
  for name in "${known[@]}"; do
    install --simulate "$name" >/dev/null 2>&1 && echo "$name"
  done >~/known || true
  mapfile -t known <~/known
  install --simulate "${known[@]}" | tee ~/plan
fi
for name in "${known[@]}"; do
  version=$(dpkg-query -Wf '${Version}\n' "$name" 2>/dev/null | head -n 1) || true
  echo "$name=${version:-*}"
done >~/versions
sed -nE 's/^Inst ([^ :]+)\S* (\[\S*\] )?\((\S+) .*/\1=\3/p' ~/plan >>~/versions
[ "$mode" = unpack ] || exit 0

install --download-only "${known[@]}"
shopt -s nullglob
mkdir -p "$root"/usr/{bin,sbin,lib,include} && cd "$root"
ln -s usr/bin usr/sbin usr/lib .
for archive in ~/apt/archives/*.deb; do
  dpkg-deb --fsys-tarfile "$archive" | tar -x --keep-directory-symlink
done

# The folders of libraries and headers are named after the processor.
for folder in usr/{lib,include}/*-linux-gnu*; do
  ln -sfn "${folder##*/}" "${folder%/*}/native"
done

# A package's script would have made such links as `convert` and `libblas.so`. Nothing else of it is run.
for archive in ~/apt/archives/*.deb; do
  dpkg-deb --info "$archive" postinst 2>/dev/null || true
done | sed -e ':more' -e '/\\$/{N;s/\\\n//;b more}' | tr -d \"\' |
  { grep -oE -- '--(install|slave)\s+/[^ $]+\s+\S+\s+/[^ $]+' || true; } | while read -r _ link _ file; do
  [ ! -e ".$file" ] || [ -e "$link" ] || [ ! -d ".${link%/*}" ] || ln -sfn "$file" ".$link"
done

# A link leads to the unpacked file if there is one, and else to the system's.
find . -type l | while IFS= read -r link; do
  target=$(readlink "$link")
  [[ $target == /* ]] || target=$(realpath -ms "$(dirname "${link#.}")/$target")
  if [ -e ".$target" ] || [ -L ".$target" ]; then target=$(realpath -ms --relative-to="${link%/*}" ".$target"); fi
  ln -sfn "$target" "$link"
done

# So does each path in a script, or in what tells a compiler where a library is.
{ find usr/bin usr/sbin -type f; find usr -type f \( -name '*.pc' -o -name '*.cmake' \); } | while IFS= read -r file; do
  grep -qI . "$file" || continue
  case $file in *.pc | *config) sed -Ei "s#^(\s*(exec_)?prefix=\"?)/usr\b#\1$place/usr#" "$file" ;; esac
  for path in $(grep -oP '(?<![\w/}.])(-[IL])?\K/usr/[\w/.+-]+' "$file" | sort -u); do
    [ ! -e ".$path" ] || [ -e "$path" ] || sed -Ei "s#(^|[^[:alnum:]/]|-[IL])${path//+/\\+}#\1$place$path#g" "$file"
  done
done
rm -rf usr/share/{doc,man,info}
chmod -R u+rwX,go+rX,a-s .
