// A join link's secret is in its fragment, which the browser never sends to the server.

// As in emuherd.protocol.join_link. Nothing else may get into a command that people paste.
const FRAGMENT = /^#(open|invitation=[0-9a-f]{32})(,sha256=[0-9a-f]{64})?$/;

function showCommand() {
  const fragment = location.hash.replace(/%2C/gi, ",").replace(/%3D/gi, "=").replace(/\.$/, "");
  const whole = FRAGMENT.test(fragment);
  const link = whole ? `${document.getElementById("join").dataset.address}/join${fragment}` : "LINK";
  document.getElementById("join-command").textContent = `emuherd-worker join "${link}"`;
  document.getElementById("broken-link").hidden = whole;
}

showCommand();
// The skip link changes the fragment too.
addEventListener("hashchange", () => location.hash !== "#main" && showCommand());
