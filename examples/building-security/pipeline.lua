local weir = require "weir"

local alarms = weir.sink("alarms", { url = weir.env "ALARMS_URL" })

weir.join("intrusion", {
  by = { "building", "room" },
  within = "30s",
  parts = { door = "sensor.door.opened", motion = "sensor.motion" },
  complete = function(got, key)
    alarms:send(got.door:child {
      type = "security.alarm",
      source = "/security",
      building = key[1],
      room = key[2],
      data = { door = got.door.source, motion = got.motion.source },
    })
  end,
  -- A door or a motion alone is normal, and needs no dead letter.
  expired = function() end,
})
