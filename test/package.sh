#!/usr/bin/env bash
# Checks the three ways in, from the last commit: `npm start` in a fresh clone, a packed tarball, and a git URL.
set -euo pipefail
repository=$(git -C "$(dirname "$0")" rev-parse --show-toplevel)
work=$(mktemp -d)
demo=
trap '[[ -z $demo ]] || kill -- "-$demo"; rm -rf "$work"' EXIT

git clone --quiet "$repository" "$work/clone"
cd "$work/clone"
setsid npm start >"$work/demo.log" 2>&1 &
demo=$!
until grep -qs 'curl .*/status' "$work/demo.log"; do
  if ((SECONDS > 300)) || ! kill -0 "$demo"; then
    cat "$work/demo.log"
    exit 1
  fi
  sleep 0.5
done
echo "npm start: the demo is up"

cat >"$work/guard.yaml" <<'END'
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: { name: guard }
webhooks:
  - name: guard.example.com
    clientConfig: { service: { namespace: guard, name: guard } }
    rules: [{ apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE] }]
END

for source in "$work/$(npm pack --silent --pack-destination "$work")" "git+file://$repository"; do
  cd "$(mktemp -d "$work/project-XXXX")"
  echo '{}' >package.json
  npm install --silent --no-audit --no-fund "$source"
  npx blackstart certs >/dev/null
  printf 'tls: {certFile: certs/tls.crt, keyFile: certs/tls.key}\nengines: {name: kyverno, type: kyverno}\n' >config.yaml
  echo -n "${source##*/}: "
  npx blackstart check --config config.yaml
  chart=$(npx blackstart init -f "$work/guard.yaml" 2>&1 >/dev/null | sed -n 's/^Next: helm install blackstart \([^ ]*\) .*/\1/p')
  [[ $chart == "$PWD/node_modules/"* ]]
  diff --recursive "$chart" "$work/clone/deploy/helm/blackstart"
  npx kubectl-blackstart --help | grep '^Usage: kubectl blackstart '
done
