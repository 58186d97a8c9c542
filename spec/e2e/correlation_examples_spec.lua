-- The examples of joins and the claim check, run as their READMEs say.

local t = require "support"

local function send_sample(server, example)
  assert.equal(0, t.weir({ "send", server.url, t.root .. "/examples/" .. example .. "/events.json" }).code)
end

describe("the example", function()
  it("building-security raises an alarm through two gateways", function()
    local alarms = t.receiver()
    local server = t.start("examples/building-security/pipeline.lua", { env = { ALARMS_URL = alarms } })
    for _, label in ipairs { { "building", "hq" }, { "room", "vault" } } do
      local env = { LABEL = label[1], VALUE = label[2], UPSTREAM_URL = server }
      server = t.start("examples/building-security/gateway.lua", { env = env })
    end
    send_sample(server, "building-security")
    local alarm = alarms:wait_for(1)[1]
    assert.same({ "hq", "vault", "/sensors/door-4" }, { alarm.building, alarm.room, alarm.data.door })
  end)

  it("scatter-gather quotes the sum of its lines", function()
    local quotes = t.receiver()
    local env = { PRICING_URL = t.start "examples/scatter-gather/pricing.lua", QUOTES_URL = quotes }
    send_sample(t.start("examples/scatter-gather/pipeline.lua", { env = env }), "scatter-gather")
    assert.same({ cents = 7720, priced = 2, lines = 2 }, quotes:wait_for(1)[1].data)
  end)

  it("privacy-gateway passes the export on without the address", function()
    local folder = t.root .. "/examples/privacy-gateway"
    local inside = t.receiver { status = 200, body = t.files.read(folder .. "/inside/export-1") }
    local partner = t.receiver()
    local env = { INSIDE_BLOBS_URL = inside, PARTNER_URL = partner, BLOB_TOKEN = "t" }
    local sample = t.files.read(folder .. "/events.json"):gsub("http://127.0.0.1:9001", inside.url)
    t.start(folder .. "/pipeline.lua", { env = env }):batch(sample):expect(202)
    assert.same({ customers = { { name = "c-17", plan = "gold" } } }, partner:wait_for(1)[1].data)
  end)
end)
