
VMScope dialect install!
