-- Stands in for the pricing service. A line that is asked twice gets a reply with the same id, so it counts once.
local weir = require "weir"

local CENTS = { ["LAMP-1"] = 4750, ["CABLE-2"] = 990 }

weir.on("shop.line.asked", function(ev)
  local asked = ev.data
  local each = CENTS[asked.item.sku]
  if not each then return weir.reject(422, "no such article") end
  weir.reply(ev:child {
    type = "shop.line.priced",
    data = { order = asked.order, of = asked.of, cents = each * asked.item.quantity },
  })
end)
