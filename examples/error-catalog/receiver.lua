-- A stand-in for the order service.
local weir = require "weir"

local function respond(_, req)
  if req:json().sku == "LAMP-1" then return 409, "no lamps left", { ["x-error-id"] = "E1042" } end
  return 202
end

weir.webhook("/orders", { respond = respond }, function()
  return {}
end)
