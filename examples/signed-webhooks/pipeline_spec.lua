local test = require "weir.test"
local weir = require "weir"

local PUSH = '{"repository":{"full_name":"example/shop"}}'
local PAYMENT = '{"id":"evt_1","type":"charge.succeeded","data":{"object":{"id":"ch_1","amount":900}}}'

local function hex(bytes)
  return ("%02x"):rep(#bytes):format(bytes:byte(1, -1))
end

describe("signed webhooks", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", {
      env = {
        GITHUB_KEY = "hub",
        STRIPE_KEY = "whsec_pay",
        EVENTS_KEY = "whsec_b3V0",
        EVENTS_URL = "http://out",
      },
    })
  end)

  local function github(id, body, key)
    return p:post("/github", {
      ["x-github-event"] = "push",
      ["x-github-delivery"] = id,
      ["x-hub-signature-256"] = "sha256=" .. weir.hmac("sha256", key or "hub", body),
    }, body).status
  end

  local function stripe(time)
    local signature = ("t=%d,v1=%s"):format(time, weir.hmac("sha256", "whsec_pay", time .. "." .. PAYMENT))
    return p:post("/stripe", { ["stripe-signature"] = signature }, PAYMENT).status
  end

  local function delivered()
    p:advance "1s"
    return p.sinks.events.events
  end

  it("turn a push into an event, from JSON or from a form", function()
    assert.equal(202, github("1", PUSH))
    assert.equal(202, github("2", "payload=" .. PUSH:gsub('"', "%%22")))
    for i = 1, 2 do
      local ev = delivered()[i]
      assert.same({ tostring(i), "com.github.push", "example/shop" }, { ev.id, ev.type, ev.subject })
    end
  end)

  it("turn a payment into an event, and sign its delivery", function()
    assert.equal(202, stripe(p:now()))
    assert.equal(900, delivered()[1].data.amount)
    local request = p.sinks.events.requests[1]
    local signed = ("%s.%s.%s"):format(
      request.headers["webhook-id"],
      request.headers["webhook-timestamp"],
      request.body
    )
    local signature = weir.base64.decode(request.headers["webhook-signature"]:match "^v1,(.*)")
    assert.equal(weir.hmac("sha256", "out", signed), hex(signature))
  end)

  it("deliver a webhook that comes again only once, across a restart", function()
    assert.equal(202, github("1", PUSH))
    p:advance "1d"
    p:restart()
    assert.equal(202, github("1", PUSH))
    assert.equal(1, #delivered())
  end)

  it("refuse a wrong key, an old signature, and events on other paths", function()
    assert.equal(401, github("1", PUSH, "guess"))
    assert.equal(401, stripe(p:now() - 600))
    assert.equal(404, p:send({ type = "com.github.push" }).status)
    assert.equal(0, #delivered())
  end)
end)
