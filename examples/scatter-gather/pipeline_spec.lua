local test = require "weir.test"

describe("scatter and gather", function()
  local p
  before_each(function()
    p = test.load("pipeline.lua", { env = { PRICING_URL = "http://pricing", QUOTES_URL = "http://quotes" } })
    -- A line costs its number of cents, and its reply takes as many seconds.
    p.sinks.pricing:respond(function(request)
      local asked = request.events[1].data
      if asked.item.sku == "UNKNOWN" then return 422 end
      local data = { order = asked.order, of = asked.of, cents = asked.line }
      return { delay = asked.line, reply = { type = "shop.line.priced", data = data } }
    end)
  end)

  local function order(id, ...)
    local lines = {}
    for i, sku in ipairs { ... } do
      lines[i] = { sku = sku, quantity = 1 }
    end
    return p:send { id = id, type = "shop.order.placed", correlationid = "one-visit", data = { lines = lines } }
  end

  local function quote(position)
    local event = p.sinks.quotes.events[position]
    return { event.type, event.subject, event.data }
  end

  it("sends one quote for each order, though their replies mingle", function()
    order("big", "A", "B", "C")
    order("small", "A", "B")
    p:advance "1h"
    assert.equal(2, #p.sinks.quotes.events)
    assert.same({ "shop.order.quoted", "small", { cents = 3, priced = 2, lines = 2 } }, quote(1))
    assert.same({ "shop.order.quoted", "big", { cents = 6, priced = 3, lines = 3 } }, quote(2))
  end)

  it("sends a partial quote when a reply never comes", function()
    order("odd", "A", "UNKNOWN")
    p:advance "61s"
    assert.same({ "shop.order.partly-quoted", "odd", { cents = 1, priced = 1, lines = 2 } }, quote(1))
  end)
end)
