VMScopeSqueak comment: 'I am what is particular to Squeak. My class side knows its text, errors, compiler and source. An instance is the one morph of a VMScopeBrowser: it passes events on, and draws in coordinates that begin at its own corner.

Every dialect answers the messages in the categories ''dialect'' and ''screen''.'!

!VMScopeSqueak class methodsFor: 'dialect'!
fitsImage
	^ true
!
install
	"The file-in ends with this."
!
lineEnd
	^ Character value: 13
!
isString: anObject
	^ anObject isKindOf: String
!
encode: aString
	"Answer a String of its bytes in UTF-8."

	^ aString squeakToUtf8
!
decode: bytes
	^ bytes utf8ToSqueak
!
try: aBlock ifFailed: aHandler
	^ aBlock on: (VMScope global: #Error) do: [:error | aHandler value: error description]
!
evaluate: aString
	^ (VMScope global: #Compiler) evaluate: aString
!
sourceOf: aCompiledCode
	^ aCompiledCode homeMethod debuggerMap sourceText
!
rangeOfPC: pc in: aCompiledCode
	^ aCompiledCode homeMethod debuggerMap rangeForPC: pc in: aCompiledCode contextIsActiveContext: true
! !

!VMScopeSqueak methodsFor: 'screen'!
browser: aBrowser
	browser := aBrowser
!
openLabelled: aString extent: aPoint
	"In the middle of the world, and no larger."

	| window |
	window := (VMScope global: #SystemWindow) labelled: aString.
	self color: Color lightGray.	"The window takes its colour from mine."
	window model: browser; addMorph: self frame: (0 @ 0 corner: 1 @ 1).
	window openInWorld; extent: (aPoint min: window world extent - 60).
	window position: window world extent - window extent // 2
!
size
	^ self extent
!
redraw
	self changed
!
lineHeight
	^ self font height + 2
!
widthOf: aString
	^ self font widthOfString: aString
!
fill: aRectangle color: aColor
	canvas fillRectangle: (aRectangle translateBy: self position) color: aColor
!
lineFrom: start to: end color: aColor
	canvas line: start + self position to: end + self position width: 1 color: aColor
!
text: aString at: aPoint color: aColor
	canvas drawString: aString at: aPoint + self position font: self font color: aColor
!
ask: aString initialAnswer: default
	^ (VMScope global: #UIManager) default request: aString initialAnswer: default
! !

!VMScopeSqueak methodsFor: 'Morphic'!
font
	^ (VMScope global: #TextStyle) defaultFont
!
drawOn: aCanvas
	canvas := aCanvas.
	browser draw.
	canvas := nil
!
handlesMouseDown: anEvent
	^ true
!
mouseDown: anEvent
	anEvent hand newKeyboardFocus: self.
	browser mouseDownAt: (self pointOf: anEvent)
!
mouseMove: anEvent
	browser mouseMoveTo: (self pointOf: anEvent)
!
mouseUp: anEvent
	browser mouseUpAt: (self pointOf: anEvent)
!
handlesMouseWheel: anEvent
	^ true
!
mouseWheel: anEvent
	(anEvent isWheelUp or: [anEvent isWheelDown]) ifTrue: [browser wheelAt: (self pointOf: anEvent) isUp: anEvent isWheelUp]
!
handlesKeyboard: anEvent
	^ true
!
keyStroke: anEvent
	browser keyValue: anEvent keyValue withControl: anEvent controlKeyPressed
!
pointOf: anEvent
	^ anEvent cursorPoint - self position
! !

