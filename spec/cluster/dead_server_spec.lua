local Site = require "cluster.site"

it("a stream's leader is killed, and rejoins", function()
  local site = Site.start()
  local leader = site.servers:leader "weir_line"
  local died = site:amid_deliveries(function()
    leader:kill()
  end)
  site:expect_recovery(site.weirs, died)
  site.servers:rejoin({ leader }, Site.STREAMS)
  site:balance(site.weirs[2])
end)
