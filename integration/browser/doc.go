// Package browser tests the dashboard in headless Chromium, which it finds on PATH.
package browser
