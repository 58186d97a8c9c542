// The CloudEvents SDK as weir's peer. Each command prints, a line each, the events that the SDK read.
//
//   node peer.js send MODE URL   posts the JSON list of events on standard input, and reads the replies
//   node peer.js receive         listens on a free port, and reads deliveries
//
// Binary data is given and printed as `bytes`, a list of numbers.
"use strict";

const fs = require("node:fs");
const http = require("node:http");
const { CloudEvent, HTTP, Mode, emitterFor, httpTransport } = require("cloudevents");

function print(message) {
  for (const event of [HTTP.toEvent(message)].flat()) {
    event.validate();
    const { data, data_base64, ...attributes } = event;
    const payload = ArrayBuffer.isView(data) ? { bytes: [...data] } : { data };
    console.log(JSON.stringify({ ...attributes, ...payload }));
  }
}

async function send(mode, url) {
  const events = JSON.parse(fs.readFileSync(0, "utf8")).map(
    ({ bytes, ...fields }) => new CloudEvent(bytes ? { ...fields, data: Buffer.from(bytes) } : fields),
  );
  const transport = httpTransport(url);
  const responses = [];
  if (mode === Mode.BATCH) {
    // The SDK reads batches, but leaves writing one to its user.
    const headers = { "content-type": "application/cloudevents-batch+json" };
    responses.push(await transport({ headers, body: JSON.stringify(events) }));
  } else {
    const emit = emitterFor(transport, { mode });
    for (const event of events) responses.push(await emit(event));
  }
  responses.filter((response) => response.body !== "").forEach(print);
}

function receive() {
  const server = http.createServer(async (request, response) => {
    const bytes = Buffer.concat(await request.toArray());
    const binary = request.headers["content-type"] === "application/octet-stream";
    print({ headers: request.headers, body: binary ? bytes : bytes.toString() });
    response.writeHead(202).end();
  });
  server.listen(0, "127.0.0.1", () => console.error(`listening on http://127.0.0.1:${server.address().port}`));
  process.on("SIGTERM", () => process.exit(0));
}

const [command, ...rest] = process.argv.slice(2);
({ send, receive })[command](...rest);
