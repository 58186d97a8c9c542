local test = require "weir.test"

describe("the pipeline", function()
  local p ---@type weir.test.Pipeline
  before_each(function()
    p = test.load "pipeline.lua"
  end)

  local function order(total)
    return { type = "shop.order.placed", data = { total = total, customer = "c-17" } }
  end

  it("gives a large order high priority", function()
    assert.equal(202, p:send(order(250)).status)
    assert.equal("high", p.sinks.orders.events[1].data.priority)
  end)

  it("rejects an order without a total", function()
    assert.equal(422, p:send(order(nil)).status)
    assert.equal(0, #p.sinks.orders.events)
  end)

  it("keeps an order until the receiver is back", function()
    p.sinks.orders:respond { status = 503 }
    p:send(order(20))
    p:advance "10m"
    assert.equal(0, #p.sinks.orders.events)

    p.sinks.orders:respond { status = 202 }
    p:advance "10m"
    assert.equal(1, #p.sinks.orders.events)
  end)
end)
