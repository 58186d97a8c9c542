-- Twenty minutes of a steady load with faults and reloads. It fails unless every event is accounted for, and
-- memory, descriptors and disk stay flat.

local machine = require "bench.machine"
local soak = require "bench.soak"

local PERIODS, PERIOD_SECONDS = 10, 120
local GAUGES = { "memory", "descriptors", "disk" }

-- Caches, dedupe marks and the database's log fill up in the first period, so it is left out.
local EARLY, LATE, MOST_GROWTH = { 2, 3, 4 }, { 8, 9, 10 }, 1.1

local function sample(server, peaks)
  local pid = server.process.pid
  peaks.memory = math.max(peaks.memory, (machine.memory(pid)))
  peaks.descriptors = math.max(peaks.descriptors, machine.descriptors(pid))
  peaks.disk = math.max(peaks.disk, machine.disk(server.data_dir))
end

local function peak_over(history, periods, gauge)
  local peak = 0
  for _, period in ipairs(periods) do
    peak = math.max(peak, history[period][gauge])
  end
  return peak
end

local function check_flat(history)
  for _, gauge in ipairs(GAUGES) do
    local early, late = peak_over(history, EARLY, gauge), peak_over(history, LATE, gauge)
    assert(late <= early * MOST_GROWTH, ("%s grew from %.1f to %.1f"):format(gauge, early, late))
  end
end

return function()
  local rows = {
    {
      "Minute",
      "Events",
      "Reloads",
      "Refused",
      "CPU",
      "Peak memory, MB",
      "Peak descriptors",
      "Peak disk, MB",
    },
  }
  local run, history = soak.start(), {}
  local server = run.server
  for period = 1, PERIODS do
    local peaks, cpu = { memory = 0, descriptors = 0, disk = 0 }, machine.cpu_seconds(server.process.pid)
    run:run(PERIOD_SECONDS, function()
      sample(server, peaks)
    end)
    local status = server:status()
    history[period], rows[period + 1] =
      peaks, {
        tostring(period * PERIOD_SECONDS / 60),
        tostring(run.events),
        tostring(status.generation - 1),
        tostring(status.failed_reloads),
        ("%.1f%%"):format((machine.cpu_seconds(server.process.pid) - cpu) / PERIOD_SECONDS * 100),
        ("%.1f"):format(peaks.memory),
        tostring(peaks.descriptors),
        ("%.1f"):format(peaks.disk),
      }
    io.stderr:write("  ", table.concat(rows[period + 1], "\t"), "\n")
  end
  local books = run:close_books()
  io.stderr:write(("  the books agree: %d delivered, %d dead\n"):format(books.delivered, books.dead))
  check_flat(history)
  return rows
end
