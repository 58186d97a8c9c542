local catalog = require "catalog"
local weir = require "weir"

local ATTEMPTS_WHILE_IT_MAY_PASS = 4

local triage = weir.sink("triage", { url = weir.env "TRIAGE_URL" })

local orders = weir.sink("orders", {
  url = weir.env "ORDERS_URL",
  dead_letter = { to = triage, headers = { ["x-error-id"] = "errorid" } },

  on_failure = function(_, fail)
    local known = catalog[fail.headers["x-error-id"]]
    if not known then return end -- The status decides, as usual.
    if known.retry_after and fail.attempt < ATTEMPTS_WHILE_IT_MAY_PASS then
      return weir.retry(known.retry_after)
    end
    return weir.dead { errorreason = known.reason, errorteam = known.team }
  end,
})

weir.on("shop.order.*", orders)
