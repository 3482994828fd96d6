// The views, in the order of their tabs. Each calls addView as it loads.
import "./timeline.js";
import "./changes-view.js";
import "./files-view.js";
import "./settings.js";
