local test = require "weir.test"

describe("filter and enrich", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { ORDERS_URL = "http://orders" } })
  end)

  local function order(total, tier)
    return { type = "shop.order.placed", data = { total = total, customer = { tier = tier } } }
  end

  it("gives high priority to large orders from gold customers alone", function()
    assert.equal(202, p:batch({ order(101, "gold"), order(100, "gold"), order(101, "basic") }).status)
    p:advance "1s"
    local priorities = {}
    for i, ev in ipairs(p.sinks.orders.events) do
      priorities[i] = ev.data.priority .. " in " .. ev.region
    end
    assert.same({ "high in eu", "normal in eu", "normal in eu" }, priorities)
  end)

  it("accepts other events, and sends them nowhere", function()
    assert.equal(202, p:send({ type = "shop.order.drafted" }).status)
    p:advance "1s"
    assert.equal(0, #p.sinks.orders.events)
  end)

  it("rejects an order without a total", function()
    assert.equal(422, p:send(order(nil, "gold")).status)
  end)
end)
