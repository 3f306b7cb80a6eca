// Package page tests the web page in headless Chromium, with the real programs in the lab.
//
// With PROBEMESH_SHOTS set to a folder, they save screenshots there.
package page
