-- Waits for a diagnostic in net.py, hovers over it, applies its first quick fix, saves, and prints what it saw as JSON.

local function wait_until(what, condition)
  assert(vim.wait(60000, condition, 20), "gave up waiting for " .. what)
end

local function attach()
  if vim.lsp.config then
    dofile(vim.env.DOCUMENTED_SETUP)
    vim.cmd("edit net.py")
  else
    vim.cmd("edit net.py")
    vim.lsp.buf_attach_client(0, vim.lsp.start_client({ cmd = vim.fn.json_decode(vim.env.SERVER_COMMAND) }))
  end
end

local function main()
  attach()
  wait_until("a diagnostic", function() return #vim.diagnostic.get(0) > 0 end)
  local diagnostics = vim.diagnostic.get(0)
  local found = diagnostics[1]
  local line = vim.api.nvim_buf_get_lines(0, found.lnum, found.lnum + 1, true)[1]

  local position = { line = found.lnum, character = found.col }
  local params = { textDocument = { uri = vim.uri_from_bufnr(0) }, position = position }
  local _, answer = next(vim.lsp.buf_request_sync(0, "textDocument/hover", params, 60000))
  local hover = answer.result.contents.value:match("[^\n]*")

  vim.api.nvim_win_set_cursor(0, { found.lnum + 1, found.col })
  vim.ui.select = function(choices, _, choose) choose(choices[1]) end
  vim.lsp.buf.code_action()
  wait_until("the fix to end the finding", function() return #vim.diagnostic.get(0) == 0 end)
  vim.cmd("silent write")

  local underlined = line:sub(found.col + 1, found.end_col)
  io.stdout:write(vim.fn.json_encode({ count = #diagnostics, code = found.code, underlined = underlined, hover = hover }))
end

local succeeded, failure = pcall(main)
if not succeeded then
  io.stderr:write(tostring(failure))
end
vim.cmd(succeeded and "quitall!" or "cquit")
