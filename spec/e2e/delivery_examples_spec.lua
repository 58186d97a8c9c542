-- The examples of delivery, run as their READMEs say.

local t = require "support"

local function send_sample(server, example)
  assert.equal(0, t.weir({ "send", server.url, t.root .. "/examples/" .. example .. "/events.json" }).code)
  server:drain()
end

describe("the example", function()
  it("database-rows delivers each row once, as it was spelled", function()
    local out = t.receiver()
    local server = t.start("examples/database-rows/pipeline.lua", { env = { ROWS_URL = out } })
    send_sample(server, "database-rows")
    send_sample(server, "database-rows")
    local subjects = { "customers/1", "customers/2", "customers/9007199254740993" }
    assert.same(subjects, t.pluck(out.events, "subject"))
    t.contains(out.requests[1].body, '{"id":9007199254740993,"plan":"gold","balance":249.90,"closed":null}')
  end)

  it("error-catalog sends the order for a lamp to triage", function()
    local orders, triage = t.start "examples/error-catalog/receiver.lua", t.receiver()
    local env = { ORDERS_URL = orders.url .. "/orders", TRIAGE_URL = triage }
    send_sample(t.start("examples/error-catalog/pipeline.lua", { env = env }), "error-catalog")
    assert.same({ "order-2" }, t.ids(triage.events))
    local letter = triage.events[1]
    assert.same(
      { "E1042", "out of stock", "warehouse" },
      { letter.errorid, letter.errorreason, letter.errorteam }
    )
  end)
end)
