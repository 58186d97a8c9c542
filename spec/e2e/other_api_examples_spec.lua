-- The examples for Knative, webhooks and other APIs, run as their READMEs say.

local t = require "support"

local function sample(example, name)
  return t.root .. "/examples/" .. example .. "/" .. (name or "events.json")
end

local function start(example, env)
  return t.start("examples/" .. example .. "/pipeline.lua", { env = env })
end

describe("the example", function()
  it("knative-service posts each line to K_SINK, with the overrides", function()
    local broker = t.receiver()
    local server =
      start("knative-service", { K_SINK = broker, K_CE_OVERRIDES = '{"extensions":{"splitby":"weir"}}' })
    assert.equal(0, t.weir({ "send", server.url, sample "knative-service" }).code)
    assert.same({ "weir", "weir" }, t.pluck(broker:wait_for(2), "splitby"))
  end)

  it("signed-webhooks delivers a push once, however often it comes", function()
    local out = t.receiver()
    local server = start(
      "signed-webhooks",
      { GITHUB_KEY = "demo", STRIPE_KEY = "whsec_demo", EVENTS_KEY = "whsec_ZGVtbw==", EVENTS_URL = out }
    )
    local push = sample("signed-webhooks", "push.json")
    local function post(key)
      local digest = t.run { t.need_program "openssl", "dgst", "-sha256", "-hmac", key, "-r", push }
      local headers = {
        ["x-github-event"] = "push",
        ["x-github-delivery"] = "1",
        ["x-hub-signature-256"] = "sha256=" .. digest.stdout:match "^%x+",
      }
      return server:post("/github", headers, t.files.read(push)).status
    end
    assert.same({ 202, 202, 401 }, { post "demo", post "demo", post "other" })
    server:drain()
    assert.same({ "example/shop" }, t.pluck(out.events, "subject"))
    assert.matches("^v1,", out.requests[1].headers["webhook-signature"])
  end)

  it("bulk-api sends each tenant's events to its own index", function()
    local created = { index = { status = 201 } }
    local api = t.receiver { status = 200, json = { items = { created, created } } }
    local server = start("bulk-api", { SEARCH_URL = api, SEARCH_KEY = "demo" })
    assert.equal(0, t.weir({ "send", server.url, sample "bulk-api", "--mode", "batch" }).code)
    server:wait_for_counts("search", { delivered = 3 })
    local paths = t.pluck(api.requests, "path")
    table.sort(paths)
    assert.same({ "/orders-north/_bulk", "/orders-south/_bulk" }, paths)
  end)

  for _, dialect in ipairs { "result", "by-id", "by-status" } do
    it("batch-dialects understands itself in the dialect " .. dialect, function()
      local out = t.receiver { status = 200, headers = { ["ce-status-200"] = "a,c" } }
      local second = start("batch-dialects", { DIALECT = "by-status", OUT_URL = out })
      local first = start("batch-dialects", { DIALECT = dialect, OUT_URL = second.url .. "/" .. dialect })
      local answer = first:post("/by-status", {}, t.files.read(sample "batch-dialects")):expect(200)
      assert.same({ "a,c", "b" }, { answer.headers["ce-status-200"], answer.headers["ce-status-422"] })
      first:wait_for_counts("out", { delivered = 2 })
      second:wait_for_counts("out", { delivered = 2 })
      assert.same({ "a", "c" }, t.ids(out.events))
    end)
  end
end)
