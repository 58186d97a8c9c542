local weir = require "weir"

local crm = weir.service("crm", { url = weir.env "CRM_URL", timeout = "2s" })
local customers = weir.store("customers", { ttl = "10m" })
local orders = weir.sink("orders", { url = weir.env "ORDERS_URL" })

-- The customer; false if there is none; or nil and the cause if the CRM cannot say.
local function find_customer(id)
  local cached = customers:get(id)
  if cached ~= nil then return cached end

  local res, err = crm:get("/customers/" .. weir.url.escape(id))
  if not res then return nil, err end
  if res.status == 404 then
    customers:set(id, false, "30s") -- Briefly, since they may be about to sign up.
    return false
  end

  local found = res.ok and res:json()
  if type(found) ~= "table" then return nil, "the CRM answered " .. res.status .. " with no customer" end
  local customer = { name = found.name, tier = found.tier }
  customers:set(id, customer)
  return customer
end

weir.on("shop.order.placed", function(ev)
  local id = ev:get "customer_id"
  if type(id) ~= "string" or not id:find "^[%w-]+$" then
    return weir.reject(422, "customer_id is not valid")
  end

  local customer, err = find_customer(id)
  if err then
    weir.log.warn(err)
    return weir.retry("5s", "the customer cannot be looked up")
  end
  if not customer then return weir.reject(422, "no such customer") end

  ev:set("customer", customer)
  orders:send(ev)
end)
