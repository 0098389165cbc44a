// The certified OpenID provider `oidc-provider`, on loopback, with a form that asks only for a name.
// Its one argument is JSON: the port, the clients, and each account's claims.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const { port, clients, accounts } = JSON.parse(process.argv[2]);
const provider = new Provider(`http://localhost:${port}`, {
  clients,
  claims: { profile: ["name", "groups"], email: ["email"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...accounts[sub] }) }),
  renderError: (context, out) => { context.body = out; },
});
const serveProtocol = provider.callback();

async function finish(request, response) {
  const accountId = new URLSearchParams(await text(request)).get("name");
  if (!accounts[accountId]) {
    const refusal = { error: "access_denied", error_description: "no such account" };
    return provider.interactionFinished(request, response, refusal);
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  return provider.interactionFinished(request, response, result);
}

createServer((request, response) => {
  if (!request.url.startsWith("/interaction/")) return serveProtocol(request, response);
  if (request.method === "POST") return finish(request, response);
  response.setHeader("Content-Type", "text/html");
  response.end('<form method="post"><input name="name" aria-label="Name"><button>Log in</button>');
}).listen(port, "127.0.0.1", () => console.log("listening"));
