// Package page tests the web page in headless Chromium, with the real programs in the lab.
package page
