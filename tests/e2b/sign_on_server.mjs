// oidc-provider as an organisation's sign-on, with its own pages for logging in and for consent.
// Arguments: address, port, certificate, key, secret. The routes under /rig/ steer it.
import { Buffer } from "node:buffer";
import { generateKeyPairSync, randomUUID, sign } from "node:crypto";
import { readFileSync } from "node:fs";
import { createServer } from "node:https";
import process from "node:process";
import { URL } from "node:url";

import Provider from "oidc-provider";

function newKey() {
  const pair = generateKeyPairSync("rsa", { modulusLength: 2048 });
  const kid = randomUUID();
  const jwk = (key) => ({ ...key.export({ format: "jwk" }), kid, use: "sig" });
  return { kid, key: pair.privateKey, private: jwk(pair.privateKey), public: jwk(pair.publicKey) };
}

const [address, port, certificate, key, secret] = process.argv.slice(2);
const stranger = newKey();
let current = newKey();
let accounts = {};
let changes = {};

const provider = new Provider(`https://no.test:${port}`, {
  clients: [
    {
      client_id: "bulkhead",
      client_secret: secret,
      application_type: "native",
      token_endpoint_auth_method: "client_secret_basic",
      grant_types: [
        "authorization_code",
        "refresh_token",
        "urn:ietf:params:oauth:grant-type:device_code",
      ],
      redirect_uris: ["http://127.0.0.1/callback", "http://127.0.0.1/console/callback"],
    },
  ],
  jwks: { keys: [current.private] },
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { deviceFlow: { enabled: true } },
  findAccount: (_, sub) =>
    accounts[sub] && { accountId: sub, claims: () => ({ sub, ...accounts[sub] }) },
  rotateRefreshToken: true,
});

// `header` and `stranger` say how it is signed, and the rest are its claims.
function token({ header, stranger: byStranger, ...claims }) {
  const signer = byStranger ? stranger : current;
  const encode = (part) => Buffer.from(JSON.stringify(part)).toString("base64url");
  const text = `${encode({ alg: "RS256", kid: current.kid, ...header })}.${encode(claims)}`;
  const signature = header?.alg === "none" ? "" : sign("sha256", Buffer.from(text), signer.key);
  return `${text}.${signature.toString("base64url")}`;
}

let lastToken;
provider.use(async (context, next) => {
  await next();
  if (!context.body?.id_token) return;
  const claims = JSON.parse(Buffer.from(context.body.id_token.split(".")[1], "base64url"));
  const { replay, ...others } = changes;
  context.body.id_token = lastToken = replay ? lastToken : token({ ...claims, ...others });
});

const routes = {
  "/jwks": () => ({ keys: [current.public] }),
  "/rig/accounts": (given) => (accounts = given),
  "/rig/change": (given) => (changes = given),
  "/rig/rotate": () => (current = newKey()).kid,
  "/rig/token": token,
};
const own = provider.callback();
const files = { cert: readFileSync(certificate), key: readFileSync(key) };
createServer(files, (request, response) => {
  const url = new URL(request.url, provider.issuer);
  if (!routes[url.pathname]) return own(request, response);
  response.setHeader("Content-Type", "application/json");
  response.end(JSON.stringify(routes[url.pathname](JSON.parse(url.searchParams.get("with")))));
}).listen(Number(port), address);
