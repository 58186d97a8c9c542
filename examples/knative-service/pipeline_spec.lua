local test = require "weir.test"

describe("the splitter", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", {
      env = { K_SINK = "http://broker/shop/default", K_CE_OVERRIDES = '{"extensions":{"splitby":"weir"}}' },
    })
  end)

  local function send(lines)
    return p:send(
      { id = "order-1", type = "shop.order.placed", data = { lines = lines } },
      { mode = "binary" }
    )
  end

  it("answers with no reply, and posts each line to the Broker alone", function()
    local result = send { { sku = "A" }, { sku = "B" } }
    assert.same({ 202, "" }, { result.status, result.body })
    p:advance "1s"
    local requests = p.sinks.broker.requests
    assert.equal(2, #requests)
    assert.equal("B", requests[2].headers["ce-subject"])
    assert.equal("weir", requests[2].headers["ce-splitby"])
  end)

  it("gives the same ids when the Broker sends an order again", function()
    send { { sku = "A" } }
    send { { sku = "A" } }
    p:advance "1s"
    assert.equal(p.sinks.broker.events[1].id, p.sinks.broker.events[2].id)
  end)

  it("keeps the lines while the Broker is away", function()
    p.sinks.broker:respond(503)
    send { { sku = "A" }, { sku = "B" } }
    p:advance "10m"
    p.sinks.broker:respond(202)
    p:advance "10m"
    assert.equal(2, #p.sinks.broker.events)
  end)

  it("rejects an order without lines", function()
    assert.equal(400, send(nil).status)
  end)
end)
