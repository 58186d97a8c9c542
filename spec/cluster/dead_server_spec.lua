local Site = require "cluster.site"

local function kill_leader(site, stream)
  local leader = site.servers:leader(stream)
  local died = site:amid_deliveries(function()
    leader:kill()
  end)
  site:expect_recovery(site.weirs, died)
  return leader
end

it("a stream's leader is killed and rejoins, and then a leader is lost for good", function()
  local site = Site.start()
  kill_leader(site, "weir_line"):start()
  site.servers:wait_until_whole(Site.STREAMS)
  site:flow()
  kill_leader(site, "weir_rows")
  site:balance(site.weirs[2])
end)
