// oidc-provider, a certified OAuth server. Arguments: address, port, certificate, key, secret.
// Beside its own routes, /rig/grant stands for a person's consent and /rig/issued lists the tokens.
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import process from "node:process";
import { URL } from "node:url";

import Provider from "oidc-provider";

const [address, port, certificate, key, secret] = process.argv.slice(2);
const client = (id, method) => ({
  client_id: id,
  client_secret: method === "none" ? undefined : secret,
  token_endpoint_auth_method: method,
  grant_types: [
    "authorization_code",
    "refresh_token",
    ...(method === "none" ? [] : ["client_credentials"]),
  ],
  redirect_uris: ["https://app.test/back"],
  scope: "offline_access read",
});
let seconds = 600;
const provider = new Provider(`https://no.test:${port}`, {
  clients: [
    client("agent one", "client_secret_basic"),
    client("poster", "client_secret_post"),
    client("public", "none"),
  ],
  scopes: ["offline_access", "read", "write"],
  features: {
    clientCredentials: { enabled: true },
    revocation: { enabled: true },
    devInteractions: { enabled: false },
  },
  findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
  rotateRefreshToken: true,
  ttl: { AccessToken: () => seconds, ClientCredentials: () => seconds, Grant: 600, RefreshToken: 600 },
});

const issued = [];
provider.on("grant.success", (context) => issued.push(context.body));

async function grant(clientId) {
  const scope = "offline_access read";
  const consent = new provider.Grant({ accountId: "someone", clientId });
  consent.addOIDCScope(scope);
  const grantId = await consent.save();
  const owner = await provider.Client.find(clientId);
  const fields = { accountId: "someone", client: owner, grantId, scope, gty: "authorization_code" };
  return new provider.RefreshToken(fields).save();
}

const routes = {
  "/rig/grant": grant,
  "/rig/issued": () => issued,
  "/rig/lifetime": (text) => (seconds = Number(text)),
  "/rig/revoke": async (token) => (await provider.RefreshToken.find(token)).destroy(),
};
const own = provider.callback();
const files = { cert: readFileSync(certificate), key: readFileSync(key) };
createServer(files, async (request, response) => {
  const url = new URL(request.url, provider.issuer);
  if (!routes[url.pathname]) return own(request, response);
  const result = await routes[url.pathname](url.searchParams.get("with"));
  response.end(JSON.stringify(result ?? null));
}).listen(Number(port), address);
