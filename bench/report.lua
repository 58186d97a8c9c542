-- Results as Markdown tables, which read well in a terminal too, and as a chart.

local t = require "support"

local report = {}

local function width(text)
  return #text:gsub("[\128-\191]", "")
end

---@param rows string[][] The first holds the headings. Cells that start with a digit are set to the right.
function report.table(rows)
  local widths, rule, lines = {}, {}, {}
  for column in ipairs(rows[1]) do
    widths[column] = 3
    for _, row in ipairs(rows) do
      widths[column] = math.max(widths[column], width(row[column]))
    end
    rule[column] = ("-"):rep(widths[column] - 1) .. (rows[2][column]:find "^%d" and ":" or "-")
  end
  for _, row in ipairs { rows[1], rule, unpack(rows, 2) } do
    local cells = {}
    for column, cell in ipairs(row) do
      local padding = (" "):rep(widths[column] - width(cell))
      cells[column] = rule[column]:find ":" and padding .. cell or cell .. padding
    end
    lines[#lines + 1] = "| " .. table.concat(cells, " | ") .. " |\n"
  end
  return table.concat(lines)
end

---@param result bench.Result
local function ratio(result)
  return result.weir and result.peer and result.weir.per_cpu_second / result.peer.per_cpu_second
end

---@param figures? bench.Figures
local function cells(figures)
  if not figures then return { "-", "-", "-" } end
  return {
    ("%.1f ±%.0f%%"):format(figures.per_cpu_second / 1000, figures.spread * 100),
    ("%.1f"):format(figures.per_second / 1000),
    ("%.1f"):format(figures.peak_mb),
  }
end

---@param results bench.Result[]
function report.workloads(results)
  local rows = {
    { "Workload", "Body", "weir", "nginx", "Ratio", "weir, wall", "nginx, wall", "weir, MB", "nginx, MB" },
  }
  for _, result in ipairs(results) do
    local weir, peer = cells(result.weir), cells(result.peer)
    local times = ratio(result) and ("%.2f"):format(ratio(result)) or "-"
    rows[#rows + 1] =
      { result.workload, result.body, weir[1], peer[1], times, weir[2], peer[2], weir[3], peer[3] }
  end
  return report.table(rows)
end

---A bar for each result, as a multiple of the peer. It has its own background, for dark pages.
---@param results bench.Result[]
function report.chart(results)
  local LEFT, TOP, ROW, SPAN = 130, 44, 28, 520
  local most, bottom = 1, TOP + ROW * #results
  for _, result in ipairs(results) do
    most = math.max(most, ratio(result))
  end

  local parts = {}
  local function add(format, ...)
    parts[#parts + 1] = format:format(...) .. "\n"
  end
  add('<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 720 %d" role="img"', bottom + 30)
  add '  font-family="sans-serif" font-size="14" fill="#222">'
  add '<rect width="100%%" height="100%%" fill="#fff"/>'
  add '<text x="16" y="26" font-weight="bold">Events per CPU-second, as a multiple of nginx with Lua</text>'
  for i, result in ipairs(results) do
    local y, length = TOP + ROW * (i - 1), SPAN * ratio(result) / most
    add('<text x="%d" y="%d" text-anchor="end">%s</text>', LEFT - 10, y + 15, result.workload)
    add('<rect x="%d" y="%d" width="%.1f" height="20" fill="#2a7ab0"/>', LEFT, y, length)
    add(
      '<text x="%.1f" y="%d">%.1f×</text>',
      LEFT + math.max(length, SPAN / most) + 8,
      y + 15,
      ratio(result)
    )
  end
  local peer = LEFT + SPAN / most
  add('<path d="M%.1f %dV%d" stroke="#222" stroke-dasharray="3"/>', peer, TOP - 6, bottom)
  add('<text x="%.1f" y="%d" text-anchor="middle">nginx</text>', peer, bottom + 16)
  add "</svg>"
  return table.concat(parts)
end

---Replaces the part of a page that is marked with `name`, or adds it at the end. The prose around it stays.
function report.write_section(path, name, text)
  local opening, closing = "<!-- bench/run " .. name .. " -->\n", "<!-- end -->\n"
  local page = t.files.exists(path) and t.files.read(path) or "# Benchmarks\n"
  if not page:find(opening, 1, true) then page = page .. "\n" .. opening .. closing end
  local _, start = page:find(opening, 1, true)
  local finish = assert(page:find(closing, start, true), path .. " lacks " .. closing)
  t.files.write(path, page:sub(1, start) .. text .. page:sub(finish))
end

return report
